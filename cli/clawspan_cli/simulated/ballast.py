"""Fields that clients ignore, but that give rows and events the Gateway's sizes (3 and 6 KB)."""

from clawspan_cli.simulated.wire import Json

_PARTICIPANT = {
    "identity": {
        "type": "observation",
        "pluginId": "telegram",
        "accountId": "default",
        "senderKind": "unknown",
        "id": "1001",
    }
}

ROW: Json = {
    "agentId": "main",
    "visibility": "shared",
    "sharingRole": "owner",
    "createdVia": "channel",
    "createdActor": {"type": "human", "id": "1001", "identity": _PARTICIPANT["identity"]},
    "participants": [_PARTICIPANT],
    "expandedParticipants": [_PARTICIPANT],
    "participantCount": 1,
    "status": "done",
    "modelProvider": "simulated",
    "model": "echo",
    "contextTokens": 1_000_000,
    "thinkingLevels": [{"id": "off", "label": "off"}],
    "thinkingOptions": ["off"],
    "thinkingDefault": "off",
    "effectiveFastModeSource": "default",
    "effectiveResponseUsage": "off",
    "effectiveQueueMode": "steer",
    "fastAutoOnSeconds": 60,
    "activitySummary": {"state": "unavailable", "canEnsure": True},
    "agentRuntime": {
        "id": "openclaw",
        "source": "implicit",
        "cloudPlacementSupported": True,
        "cloudPlacementExecutionMode": "worker-turn",
        "devicePlacementSupported": True,
        "devicePlacement": {"requiredNodeCommands": [], "consumesWorkerSlot": True},
    },
}
_FLAGS = """permissionModePending isMain isBackground pinned unread systemSent abortedLastRun
effectiveFastMode totalTokensFresh runtimeSelectionLocked hasActiveRun hasAutomation"""
ROW |= dict.fromkeys(_FLAGS.split(), False)

_NULLS = """owner archivedAt archivedBy archiveReason pinnedAt markedUnreadAt agentStatus swarm icon
observerDigest controlOwnerSessionKey permissionMode label autoLabel color channelAvatarUrl category
boardPresentation thinkingLevel toolOverrides restartRecoveryStatus goal contextBudgetStatus endedAt
activeModelProvider activeModel lastRunError providerReview lastRunId activeRunIds runtimeMs"""
EVENT: Json = dict.fromkeys(_NULLS.split())

_TOKENS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
USAGE: Json = {**_TOKENS, "totalTokens": 0, "cost": {**_TOKENS, "total": 0}}
