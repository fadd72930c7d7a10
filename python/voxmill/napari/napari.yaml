name: voxmill
display_name: voxmill
categories: [IO, Image Processing, Segmentation, Measurement]
contributions:
  commands:
    - id: voxmill.get_reader
      title: Open with voxmill
      python_name: voxmill.napari._reader:get_reader
    - id: voxmill.pipeline
      title: Pipeline
      python_name: voxmill.napari._widget:PipelineWidget
  readers:
    - command: voxmill.get_reader
      accepts_directories: true
      filename_patterns: [
        "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.lsm", "*.stk",
        "*.h5", "*.hdf5", "*.hdf", "*.nxs", "*.nx", "*.nx5", "*.ims", "*.xml",
        "*.zarr", "*.zarr/",
        "*.nii", "*.nii.gz", "*.dcm", "*.ima", "*.dicom", "*.nrrd", "*.nhdr", "*.mha", "*.mhd",
        "*.mrc", "*.map", "*.mrcs", "*.rec", "*.st", "*.ccp4", "*.dm3", "*.dm4",
        "*.mrc.gz", "*.map.gz", "*.npy", "*.npy.gz", "*.edf", "*.edf.gz",
        "*.fits", "*.fit", "*.fts", "*.fits.gz", "*.fit.gz", "*.fts.gz", "*.fz",
        "*.czi", "*.nd2", "*.lif",
        "*.png", "*.jpg", "*.jpeg", "*.avi", "*.mp4", "*.m4v", "*.mov",
        "http://*", "https://*", "s3://*",
      ]
  widgets:
    - command: voxmill.pipeline
      display_name: Pipeline
