"""One study a chapter: parameters to specs, a spec to measurements, and records to claims."""
