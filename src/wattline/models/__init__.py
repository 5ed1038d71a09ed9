"""What stands in for a measurement: the no-sensor estimate and calibration."""
