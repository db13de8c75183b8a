"""Open-vocabulary video instance segmentation."""

from ovseg_cli.core.environment import disable_telemetry, limit_hub_timeouts

# The command, the API and every worker process import this module before their libraries.
disable_telemetry()
limit_hub_timeouts()
