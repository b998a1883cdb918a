"""Taking part in a run while it goes: over MQTT, with kubectl, or in a browser."""
