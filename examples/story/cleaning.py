def tidy(row):
    last, comma, first = row["name"].partition(",")
    row["name"] = " ".join((f"{first} {last}" if comma else last).split()).title()
    row["country"] = row["country"].upper()
