"""Download, import and verify the published data sets."""
