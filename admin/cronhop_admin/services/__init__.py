"""What users can do. The API and the command line call these functions, and hold no rules of their own."""
