import ctypes
import os

import pytest

CAPABILITY_VERSION = 0x20080522
CAP_DAC_OVERRIDE = 1 << 1


@pytest.fixture
def make_read_only():
    """Takes away the write permission of a folder and all in it, from root as well."""
    paths = []

    def take_away(folder):
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o555)
            paths.append(path)

    restore = _obey_permissions() if os.geteuid() == 0 else None
    yield take_away
    if restore:
        restore()
    for path in paths:
        path.chmod(0o755)


def _obey_permissions():
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "capset"):
        pytest.skip("root may write anywhere on this system")
    header, capabilities = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, capabilities) == 0
    before = (ctypes.c_uint32 * 6)(*capabilities)
    capabilities[0] &= ~CAP_DAC_OVERRIDE  # the effective set, so that it can be had back
    assert libc.capset(header, capabilities) == 0
    return lambda: libc.capset(header, before)
