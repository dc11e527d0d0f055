"""The life of a topic: how it is found, continued, edited and retired."""
