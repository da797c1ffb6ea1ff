"""The one model of fields, types and rules, and the casts that go with it."""
