from tests.bridge.contract import *  # noqa: F403
