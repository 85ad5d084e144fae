# Laid over the default on a Space, or on any address but this machine's own.

limits:
  pixels: 60000000
  file_megabytes: 50
  files: 5000
  total_megabytes: 1000
  unpacked_megabytes: 2000
  nesting: 16
  classes: 200
  frames: 50
  video_minutes: 10
  queued_jobs: 20
  jobs_per_visitor: 2
  keep_hours: 24
  cache_gigabytes: 5
