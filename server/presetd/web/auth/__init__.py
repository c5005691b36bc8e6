"""Keys, sign-ins, and what each may reach."""
