"""The web console, in headless Chromium and over plain HTTP."""
