<resource schema="sky">
  <table id="main">
    <column name="form" type="text"/>
    <column name="centre" type="double precision[]"/>
    <column name="scale" type="double precision[]"/>
    <column name="outline" type="spoly"/>
    <column name="circle" type="scircle"/>
    <column name="corner" type="double precision[]"/>
    <column name="distance" type="double precision"/>
  </table>
  <data id="import">
    <sources item="headers"/>
    <embeddedGrammar>
      <iterator>
        <code>
          plain = dict(NAXIS=2, NAXIS1=1001, NAXIS2=600, CRVAL1=130., CRVAL2=-40., CRPIX1=200., CRPIX2=250.,
            CD1_1=-.001, CD1_2=.0002, CD2_1=.0003, CD2_2=.002)
          def on(first, second, **more):
            return dict(plain, CTYPE1=first, CTYPE2=second, **more)
          for form, cards in [
              ("linear", plain),
              ("tangent", on("RA---TAN", "DEC--TAN")),
              ("mirrored", on("RA---ARC", "DEC--ARC", CD1_1=.001)),
              ("swapped", on("DEC--TAN", "RA---TAN", CRVAL1=-40., CRVAL2=30.)),
              ("galactic", on("GLON-CAR", "GLAT-CAR")),
              ("polynomial", on("RA---TPV", "DEC--TPV", PV1_1=1.1, PV2_1=1., PV1_4=.05, PV2_5=.02)),
              ("zenithal", on("RA---ZPN", "DEC--ZPN", PV2_1=1., PV2_3=220.)),
              ("arcsec", on("RA---TAN", "DEC--TAN", CUNIT1="arcsec", CUNIT2="arcsec", CD1_1=-9., CD2_2=9.))]:
            yield {"form": form, "cards": cards}
        </code>
      </iterator>
    </embeddedGrammar>
    <make table="main">
      <rowmaker idmaps="form">
        <var key="wcs">coords.getWCS(@cards)</var>
        <map key="centre">list(coords.getCenterFromWCSFields(@cards))</map>
        <map key="scale">[round(size, 11) for size in coords.getPixelSizeDeg(@wcs)]</map>
        <map key="outline">coords.getSpolyFromWCSFields(@wcs)</map>
        <map key="circle">coords.getCoveringCircle(@wcs)</map>
        <map key="corner">list(coords.getWCSTrafo(@wcs)(1, 1))</map>
        <map key="distance">round(coords.getGCDist(result["centre"], result["corner"]), 8)</map>
      </rowmaker>
    </make>
  </data>
</resource>
