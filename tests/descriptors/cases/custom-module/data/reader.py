from gavo import api
from gavo.grammars.customgrammar import CustomRowIterator


def makeDataPack(grammar):
    return {"B": "blue", "R": "red", "schema": grammar.rd.schema}


class RowIterator(CustomRowIterator):
    site = "Calar Alto"

    def getParameters(self):
        return {"site": f"{self.site} ({self.grammar.dataPack['schema']})"}

    def _iterRows(self):
        with open(self.sourceToken) as file:
            name, band = next(file).split()
            yield "plate", {"name": name, "band": self.grammar.dataPack[band]}
            for line in file:
                ra, dec = line.split(",")
                yield "star", {"plate": name, "position": f"{api.hmsToDeg(ra)} {api.dmsToDeg(dec)}"}
