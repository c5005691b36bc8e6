"""Personal data in text: finding it, so that it can be kept from models."""
