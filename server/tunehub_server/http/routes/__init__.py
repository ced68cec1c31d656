"""The HTTP routes. They translate, and leave every decision to the scheduler or the store."""
