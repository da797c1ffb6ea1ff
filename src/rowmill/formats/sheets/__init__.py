"""The kinds of workbook file, each opened as a `Book` whose sheets are rows of cells."""
