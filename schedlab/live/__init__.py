"""Taking part in a run while it goes: MQTT."""
