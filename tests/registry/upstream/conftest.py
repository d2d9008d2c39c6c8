from tests.registry.hub.conftest import log, rig

__all__ = ["log", "rig"]
