"""Chapter 4: CG in single and double precision."""
