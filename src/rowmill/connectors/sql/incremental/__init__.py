"""Reading only the rows that are new, by a cursor column."""
