import os

import pretend

synchronize = pretend.synchronize


def is_available():
    return True


def device_count():
    return 2


def get_device_name():
    return "GAUDI2"


def set_device(index):
    modules = os.environ.get("HABANA_VISIBLE_MODULES", "0,1,2,3,4,5,6,7").split(",")
    assert index == 0 or len(modules) == device_count()
    print(f"using card {index}")
