"""Long checks that intervals cover at their stated rate. Each module has a `main`."""
