from gavo import api, base, utils
from gavo.grammars.customgrammar import CustomRowIterator
from gavo.utils import fitstools


class RowIterator(CustomRowIterator):
    def _iterRows(self):
        with open(self.sourceToken) as file:
            for line, text in utils.iterSimpleText(file):
                name, first, step, start = text.split()
                header = {"NAXIS1": 101, "CRPIX1": 1, "CRVAL1": float(first), "CDELT1": float(step)}
                low, high = fitstools.getWCSAxis(header, 1).getLimits()
                metres = base.computeConversionFactor("nm", "m")
                start = api.formatISODT(api.parseISODT(start))
                yield {"line": line, "name": name, "low": low * metres, "high": high * metres, "start": start}
