<resource schema="planets">
  <table id="epn_core" onDisk="True">
    <mixin spatial_frame_type="celestial" optional_columns="
        access_url access_format access_estsize access_md5 thumbnail_url file_name processing_level_desc
        datalink_url species messenger alt_target_name target_region feature_name publisher bib_reference
        internal_reference external_link coverage spatial_coordinate_description spatial_origin
        time_refposition time_scale subsolar_longitude_min subsolar_longitude_max subsolar_latitude_min
        subsolar_latitude_max subobserver_longitude_min subobserver_longitude_max subobserver_latitude_min
        subobserver_latitude_max ra dec radial_distance_min radial_distance_max altitude_fromshape_min
        altitude_fromshape_max solar_longitude_min solar_longitude_max local_time_min local_time_max
        target_distance_min target_distance_max target_time_min target_time_max earth_distance_min
        earth_distance_max sun_distance_min sun_distance_max filter instrument_type acquisition_id
        proposal_id proposal_pi proposal_title campaign target_description proposal_target_name
        target_apparent_radius mean_radius equatorial_radius polar_radius mass diameter
        sidereal_rotation_period dynamical_class dynamical_type taxonomy_code map_projection map_height
        map_width map_scale pixelscale_min pixelscale_max original_publisher observer_name
        observer_institute observer_id observer_code observer_location observer_country observer_lon
        observer_lat producer_name producer_institute magnitude flux albedo particle_spectral_type
        particle_spectral_range_min particle_spectral_range_max particle_spectral_sampling_step_min
        particle_spectral_sampling_step_max particle_spectral_resolution_min
        particle_spectral_resolution_max sample_id sample_classification species_inchikey grain_size_min
        grain_size_max azimuth_min azimuth_max pressure temperature sample_desc setup_desc
        data_calibration_desc geometry_type spectrum_type measurement_atmosphere obs_mode detector_name
        opt_elem north_pole_position target_primary_hemisphere target_secondary_hemisphere orientation
        platesc measurement_unit event_type event_status event_cite semi_major_axis inclination
        eccentricity long_asc arg_perihel mean_anomaly epoch">//epntap2#table-2_0</mixin>
  </table>
  <data id="import">
    <sources>data/granules.csv</sources>
    <csvGrammar/>
    <make table="epn_core">
      <rowmaker idmaps="*">
        <apply procDef="//epntap2#populate-2_0">
          <bind key="granule_uid">"%s-%d" % (target_name, index_)</bind>
          <bind key="granule_gid">"all"</bind>
          <bind key="obs_id">granule_uid.upper()</bind>
          <bind key="target_name">"Io"</bind>
          <bind key="instrument_host_name">None</bind>
          <bind key="processing_level">"5"</bind>
          <bind key="s_region">"Polygon ICRS 1 2 3 4 5 1"</bind>
          <bind key="time_scale">"TT"</bind>
          <bind key="c1min">@ra</bind>
        </apply>
      </rowmaker>
    </make>
  </data>
</resource>
