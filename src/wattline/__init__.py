"""Where your software's energy goes. The pages under docs/ describe these names."""

# Everything loads on first use: a program that only marks regions must not wait for numpy.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wattline.analysis.network import with_network as with_network
    from wattline.api import calibrate as calibrate
    from wattline.api import doctor as doctor
    from wattline.api import include_path as include_path
    from wattline.api import load as load
    from wattline.api import profile as profile
    from wattline.api import run as run
    from wattline.core.errors import WattlineError as WattlineError
    from wattline.core.profile import Profile as Profile
    from wattline.core.recording import Recording as Recording
    from wattline.experiment.assembly import assemble as assemble
    from wattline.experiment.compare import compare as compare
    from wattline.experiment.remap import remap as remap
    from wattline.experiment.scaling import scale as scale
    from wattline.experiment.tuning import read_config as read_config
    from wattline.experiment.tuning import tune as tune
    from wattline.experiment.tuning import tune_flags as tune_flags
    from wattline.learn.classify import classify as classify
    from wattline.learn.fitting import fit as fit
    from wattline.live import serve as serve
    from wattline.live import top as top
    from wattline.logs.importing import import_log as import_log
    from wattline.measurement import Measurement as Measurement
    from wattline.measurement import measure as measure
    from wattline.models.power_model import load_model as load_model
    from wattline.predictors.api import predict as predict
    from wattline.predictors.api import rank_predictions as rank_predictions
    from wattline.predictors.cortex.board import load_board as load_board
    from wattline.predictors.cost.validate import validate as validate
    from wattline.predictors.oracle.campaign import campaign as campaign
    from wattline.predictors.oracle.search import tune_firmware_flags as tune_firmware_flags
    from wattline.predictors.oracle.signs import sign_matrix as sign_matrix
    from wattline.predictors.oracle.verdict import oracle as oracle
    from wattline.record.cluster.merge import merge as merge
    from wattline.regions.region import pause as pause
    from wattline.regions.region import region as region
    from wattline.regions.region import resume as resume
    from wattline.sensors.meters.remote.capture import MeterCapture as MeterCapture
    from wattline.sensors.meters.remote.server import MeterServer as MeterServer
    from wattline.sensors.meters.remote.token import create_meter_token as create_meter_token
    from wattline.views.comparison_page import write_comparison as write_comparison
    from wattline.views.export import data_frame as data_frame
    from wattline.views.export import export as export
    from wattline.views.fit_report import fit_report as fit_report
    from wattline.views.report import report as report
    from wattline.views.scaling_report import scaling_report as scaling_report
    from wattline.views.tuning_report import tuning_report as tuning_report
    from wattline.workloads.running import list_workloads as list_workloads
    from wattline.workloads.running import workload as workload

__version__ = "0.3.0"

_HOMES = {
    "with_network": "analysis.network",
    "calibrate": "api",
    "doctor": "api",
    "include_path": "api",
    "load": "api",
    "profile": "api",
    "run": "api",
    "WattlineError": "core.errors",
    "Profile": "core.profile",
    "Recording": "core.recording",
    "assemble": "experiment.assembly",
    "compare": "experiment.compare",
    "remap": "experiment.remap",
    "scale": "experiment.scaling",
    "read_config": "experiment.tuning",
    "tune": "experiment.tuning",
    "tune_flags": "experiment.tuning",
    "classify": "learn.classify",
    "fit": "learn.fitting",
    "serve": "live",
    "top": "live",
    "import_log": "logs.importing",
    "load_ipython_extension": "magic",
    "Measurement": "measurement",
    "measure": "measurement",
    "load_model": "models.power_model",
    "predict": "predictors.api",
    "rank_predictions": "predictors.api",
    "load_board": "predictors.cortex.board",
    "validate": "predictors.cost.validate",
    "campaign": "predictors.oracle.campaign",
    "tune_firmware_flags": "predictors.oracle.search",
    "sign_matrix": "predictors.oracle.signs",
    "oracle": "predictors.oracle.verdict",
    "merge": "record.cluster.merge",
    "pause": "regions.region",
    "region": "regions.region",
    "resume": "regions.region",
    "MeterCapture": "sensors.meters.remote.capture",
    "MeterServer": "sensors.meters.remote.server",
    "create_meter_token": "sensors.meters.remote.token",
    "write_comparison": "views.comparison_page",
    "data_frame": "views.export",
    "export": "views.export",
    "fit_report": "views.fit_report",
    "report": "views.report",
    "scaling_report": "views.scaling_report",
    "tuning_report": "views.tuning_report",
    "list_workloads": "workloads.running",
    "workload": "workloads.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wattline' has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(f"wattline.{_HOMES[name]}", fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
