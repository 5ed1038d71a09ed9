"""The no-sensor estimate, calibration, counter models, and the least squares behind them."""
