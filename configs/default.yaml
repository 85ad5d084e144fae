# Every setting, with its default. Another preset or your own file lists only what it changes.
# Five more choose the methods that cdad is compared with: see docs/experiments.md.

# auto is siglip-base, joined by dinov2-small where textures tell the images apart.
backbone: auto  # or siglip-base, dinov2-small, dinov2-base, dino-base, a Hub name or a folder
clusters: null  # all categories in the target, known and new; null finds the number
seed: 0
device: auto  # auto, cpu, cuda or mps
precision: auto  # of the frozen blocks: auto, float32, bfloat16 or float16
exact: false  # false lets a CPU multiply in 8 bits, and give a large job's plain cases a fast pass
classes: []  # names of known classes that need no labelled image
prompt: ""  # the sentence that a name is read in, such as "a chess piece: the {}"; empty is "a picture of a {}"
words: []  # hints: candidate names for new categories, which may or may not be in the pile

input:  # how the source and the target are read; null finds it out, and asks where it is not plain
  labels: null  # a table of the source's labels, if it is not inside the source
  labels_from: null  # folders, table or names (of the files)
  class_depth: 1  # 2 takes the subfolders of the class folders for the classes
  file_column: null  # of the table, by name, or by number if it has no header
  label_column: null
  no_label: null  # which marks mean no label: plain (-1, ?, unknown), all (NA and none too) or none
  spellings: null  # joined makes 7 and 007 one class; apart keeps even 1 and 1.0 as two
  text_encoding: null  # of a table or a list of names that is not UTF-8 or UTF-16, such as cp1252
  zip_encoding: null  # of a ZIP's names, such as cp932; null reads UTF-8 and code page 437
  boxes: null  # null uses those that come with the images; none, source, target, or a file of the target's
  frames: null  # changes or all, of videos and multi-page files; null takes only videos' changes; none no video

train:
  warmup_steps: 0
  steps: auto  # 100 where that pays, and else none; a number always trains; 0, with warmup_steps 0, never
  epoch_steps: 50  # prototypes and pseudo-labels are worked out again after this many steps
  batch_size: 96
  source_share: 0.25  # of a batch
  optimiser: adam  # adam, or sgd with momentum
  learning_rate: 0.005  # of the trainable blocks, annealed to zero on a cosine
  head_learning_rate: 0.002  # of the discriminator, projector and decoder
  tail_blocks: 1  # how many of the last blocks train; an attention pool counts as one
  adapter_rank: 16  # they train through adapters of this rank; 0 trains every weight
  max_images: 800  # a larger job trains on a sample that keeps every class
  view_share: 0.5  # augmentations for each image of that sample; each costs a pass
  max_views: 1200
  changes: auto  # in an augmentation: any of background, crop, warp, flip, turn, light, colour, hue and lines; auto asks the labels
  token_share: 0.35  # of an image's patches that a step sees
  centre_domains: true  # subtract each domain's mean before any loss
  whiten: true  # and compare images as the clustering does
  guard: true  # undo training that does worse on held-out labelled images, or joins categories

losses:  # a weight of 0 turns a loss off
  temperature: 0.1  # of the Eq. 1 profile and the target contrast
  alignment: 0.1
  alignment_direction: selective  # equation, reversed or selective
  source_contrast: 1.0
  source_temperature: 0.2
  target_contrast: 0.3
  mining: memory  # of its pairs: among all images, or in a batch by Eq. 1 profiles
  negatives: 20  # batch only
  profile_over: discovered  # batch only: the known or the discovered categories
  self_training: 2.0  # Eq. 3 on the target, with the discovered categories as labels
  inpainting: 1.0
  hinge: 1.0
  hinge_margin: 0.03  # by which a similar conditioning image should win, as a share of full brightness
  masked_cells: 4  # of a 4 x 4 grid
  dbscan_radius: auto  # of the conditioning images' groups, on unit embeddings; auto takes the categories

cluster:
  use_vocabulary: true  # let nouns, class names and `words` guide the grouping, where there is one
  all_present: false  # true says that the pile holds every labelled class, so each takes a category
  subjects: auto  # look inside the pile's doubtful images: always, never, or auto if the labelled ones are crops

limits:  # for each of source and target; public.yaml lowers them on a public server
  pixels: 170000000  # in one image
  file_megabytes: 500  # of one file
  files: 1000000
  total_megabytes: 1000000  # of a folder, a ZIP or an upload
  unpacked_megabytes: 1000000  # of a ZIP's contents
  nesting: 32  # folders inside folders
  classes: 2000
  frames: 300  # from one video or multi-page file
  video_minutes: 120  # of one video
  queued_jobs: 50
  jobs_per_visitor: 50  # waiting or running at once
  keep_hours: null  # after which a public server deletes a visitor's run
  cache_gigabytes: 10
