"""Questions with exact answers, and the grading of a student's text or a class's spreadsheet against them."""
