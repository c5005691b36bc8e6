"""What settings are built from: their base class, placeholders and secrets."""
