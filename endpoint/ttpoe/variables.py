"""The environment variables of the PyTorch back end. A launcher can import this without PyTorch."""

INTERFACES = "TTPOE_SOCKET_IFNAME"
SETTINGS = "TTPOE_SETTINGS"
CONTROLLER = "TTPOE_CONTROLLER"
JOB = "TTPOE_JOB"
RECORD = "TTPOE_RECORD"

#: The file of each rank in the folder RECORD.
TRACE_NAME = "trace.{}.et"
#: Unless SETTINGS says otherwise, a rank that is silent for this long is taken for dead.
GIVE_UP_S = 10.0
