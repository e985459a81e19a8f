import pretend

synchronize = pretend.synchronize


def is_available():
    return True


def device_count():
    return 2


def get_device_name():
    return "GAUDI2"


def set_device(index):
    print(f"using card {index}")
