"""HTTP. It never imports the models: it stores uploads and reads results."""
