# The public data sets that the nets in cdad/model/nets are fitted on, and what is drawn from each.
#
# Download a set to DATA/SET/FOLDER/CLASS/, with the names that stand here. Other classes are ignored.
# The sampling rule: a class's images are put in the order of their SHA-256. The parts that share a
# folder then take theirs in turn, as many as `images` says: one number, or one for each of `classes`.
#
# A set's own task goes from its part `source` to its part `target`, unless `task` says otherwise. Then
# the first `known` classes are labelled. The sets of a fold are left out of a fit together.
# A `prompt` serves only where all names are given, in the table `names` of `benchmarks.score`.

backbones: [siglip-base, dinov2-small]
sets:
  plankton:
    credit: National Data Science Bowl (Cowen et al., 2015)
    fold: 0
    classes: [acantharia, appendicularian, arrow worm, bristle worm, calanoid copepod, comb jelly, diatom chain,
      doliolid, krill, lanternfish larva, noctiluca, oithona copepod with eggs, radiolarian chain, sea butterfly,
      sea star larva, siphonophore, solmaris jellyfish, trichodesmium puff]
    parts:
      source:
        folder: all
        images: [0, 4, 0, 0, 4, 0, 4, 4, 4, 0, 0, 0, 4, 4, 4, 0, 0, 4]
      target:
        folder: all
        images: [50, 38, 38, 4, 37, 3, 27, 23, 4, 3, 34, 68, 13, 3, 29, 25, 39, 116]
  characters:
    credit: Chars74K (de Campos et al., 2009)
    fold: 0
    classes: [digit 0, digit 1, digit 2, digit 3, digit 4, digit 5, digit 6, digit 7, digit 8, digit 9, letter A,
      letter B, letter C, letter D, letter E, letter F, letter G, letter H, letter J, letter K, letter L, letter
        M, letter N, letter P, letter Q, letter R, letter S, letter T, letter U, letter V, letter W, letter X, letter
        Y, letter Z]
    parts:
      source:
        folder: fonts
        images: [0, 0, 5, 5, 5, 0, 5, 0, 5, 5, 0, 5, 5, 0, 5, 5, 5, 0, 5, 5, 0, 0, 0, 0, 5, 5, 5, 0, 5, 5, 5, 0,
          5, 0]
      target: {folder: photos, images: 11}
  tissue:
    credit: Colorectal histology (Kather et al., 2016)
    fold: 0
    classes: [adipose, complex, debris, empty, lympho, mucosa, stroma, tumor]
    parts:
      source:
        folder: all
        images: [20, 0, 0, 20, 0, 0, 20, 20]
      target: {folder: all, images: 36}
  office31:
    credit: Office-31 (Saenko et al., 2010)
    fold: 0
    classes: [back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp, desktop_computer,
      file_cabinet, headphones, keyboard, laptop_computer, letter_tray, mobile_phone, monitor, mouse, mug, paper_notebook,
      pen, phone, printer, projector, punchers, ring_binder, ruler, scissors, speaker, stapler, tape_dispenser,
      trash_can]
    parts:
      amazon: {folder: amazon, images: 6}
      webcam:
        folder: webcam
        images: [16, 16, 16, 12, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16,
          16, 11, 16, 16, 16, 16, 16]
    task: {source: amazon, target: webcam, known: 20}
  cells:
    credit: Peripheral blood cells (Acevedo et al., 2020)
    fold: 1
    classes: [basophil, eosinophil, erythroblast, immature granulocyte, lymphocyte, monocyte, neutrophil, platelet]
    parts:
      source:
        folder: all
        images: [12, 0, 0, 12, 0, 0, 12, 12]
      target:
        folder: all
        images: [32, 100, 44, 92, 32, 39, 108, 73]
  clothes:
    credit: Fashion Product Images (Aggarwal, 2019) by product name, and Clothing Dataset (Grigorev, 2020)
    fold: 1
    classes: [dress, hat, longsleeve, outerwear, pants, shirt, shoes, shorts, skirt, t-shirt]
    parts:
      source:
        folder: catalogue
        images: [10, 0, 0, 10, 10, 10, 0, 10, 0, 10]
      target: {folder: photos, images: 24}
  birds:
    credit: CUB-200-2011 (Wah et al., 2011)
    fold: 1
    classes: [American Crow, Black billed Cuckoo, Bobolink, Brandt Cormorant, Brewer Blackbird, Bronzed Cowbird,
      Brown Creeper, Eastern Towhee, Fish Crow, Gray Catbird, Gray crowned Rosy Finch, Groove billed Ani, Indigo
        Bunting, Lazuli Bunting, Painted Bunting, Red winged Blackbird, Rusty Blackbird, Yellow billed Cuckoo, Yellow
        breasted Chat, Yellow headed Blackbird]
    parts:
      source:
        folder: all
        images: [0, 10, 0, 0, 10, 10, 10, 10, 10, 0, 0, 0, 10, 10, 0, 10, 0, 0, 0, 10]
      target: {folder: all, images: 18}
  sketchy50:
    credit: Sketchy (Sangkloy et al., 2016), without the photos that were drawn from
    fold: 1
    classes: [apple, armor, axe, banana, bear, bee, beetle, bicycle, bread, candle, cannon, car_(sedan), cat, crab,
      deer, dolphin, door, elephant, eyeglasses, fish, frog, giraffe, guitar, hamburger, hat, hedgehog, helicopter,
      jellyfish, knife, motorcycle, pickup_truck, pig, pretzel, rabbit, racket, ray, rifle, rocket, sailboat, seal,
      shark, shoe, spider, strawberry, tank, teapot, tree, wading_bird, windmill, zebra]
    parts:
      photo: {folder: photo, images: 5}
      sketch: {folder: sketch, images: 12}
    task: {source: photo, target: sketch, known: 30}
  eurosat:
    credit: EuroSAT (Helber et al., 2019)
    fold: 1
    classes: [AnnualCrop, Forest, HerbaceousVegetation, Highway, Industrial, Pasture, PermanentCrop, Residential,
      River, SeaLake]
    parts:
      source:
        folder: all
        images: [20, 0, 20, 0, 20, 0, 20, 0, 0, 20]
      target: {folder: all, images: 32}
  aerial:
    credit: RSSCN7 (Zou et al., 2015) and AID (Xia et al., 2017)
    fold: 2
    classes: [airport, baseball field, beach, desert, farmland, forest, industrial, meadow, mountain, parking, port,
      residential, river, stadium, storage tanks, viaduct]
    parts:
      source:
        folder: rsscn7
        images: [0, 0, 0, 0, 12, 12, 12, 12, 0, 12, 0, 12, 12, 0, 0, 0]
      target: {folder: aid, images: 18}
  steel:
    credit: NEU surface defects (Song and Yan, 2013)
    fold: 2
    classes: [crazing, inclusion, patches, pitted_surface, rolled-in_scale, scratches]
    parts:
      source:
        folder: all
        images: [20, 0, 0, 20, 0, 20]
      target: {folder: all, images: 40}
  grocery:
    credit: Grocery Store Dataset (Klasson et al., 2019)
    fold: 2
    classes: [Alpro-Blueberry-Soyghurt, Alpro-Fresh-Soy-Milk, Alpro-Shelf-Soy-Milk, Alpro-Vanilla-Soyghurt, Anjou,
      Arla-Ecological-Medium-Fat-Milk, Arla-Ecological-Sour-Cream, Arla-Lactose-Medium-Fat-Milk, Arla-Medium-Fat-Milk,
      Arla-Mild-Vanilla-Yoghurt, Arla-Natural-Mild-Low-Fat-Yoghurt, Arla-Natural-Yoghurt, Arla-Sour-Cream, Arla-Sour-Milk,
      Arla-Standard-Milk, Asparagus, Aubergine, Avocado, Banana, Beef-Tomato, Bravo-Apple-Juice, Bravo-Orange-Juice,
      Brown-Cap-Mushroom, Cabbage, Cantaloupe, Carrots, Conference, Cucumber, Floury-Potato, Galia-Melon, Garant-Ecological-Medium-Fat-Milk,
      Garant-Ecological-Standard-Milk, Garlic, Ginger, God-Morgon-Apple-Juice, God-Morgon-Orange-Juice, God-Morgon-Orange-Red-Grapefruit-Juice,
      God-Morgon-Red-Grapefruit-Juice, Golden-Delicious, Granny-Smith, Green-Bell-Pepper, Honeydew-Melon, Kaiser,
      Kiwi, Leek, Lemon, Lime, Mango, Nectarine, Oatly-Natural-Oatghurt, Oatly-Oat-Milk, Orange, Orange-Bell-Pepper,
      Papaya, Passion-Fruit, Peach, Pineapple, Pink-Lady, Plum, Pomegranate, Red-Beet, Red-Bell-Pepper, Red-Delicious,
      Red-Grapefruit, Regular-Tomato, Royal-Gala, Satsumas, Solid-Potato, Sweet-Potato, Tropicana-Apple-Juice, Tropicana-Golden-Grapefruit,
      Tropicana-Juice-Smooth, Tropicana-Mandarin-Morning, Valio-Vanilla-Yoghurt, Vine-Tomato, Watermelon, Yellow-Bell-Pepper,
      Yellow-Onion, Yoggi-Strawberry-Yoghurt, Yoggi-Vanilla-Yoghurt, Zucchini]
    parts:
      source:
        folder: iconic
        images: [1, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1,
          1, 1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 0, 1, 1,
          0, 0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1]
      target:
        folder: natural
        images: [12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 10, 12, 12, 12, 12,
          12, 12, 12, 12, 12, 12, 12, 11, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12,
          12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12, 12,
          12, 12, 12, 12, 12]
  cifar10:
    credit: CIFAR-10's test images (Krizhevsky, 2009)
    fold: 2
    classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
    parts:
      all: {folder: all, images: 55}
    task: {source: all, target: all, known: 5}
  logos:
    credit: FlickrLogos-27 (Kalantidis et al., 2011)
    fold: 3
    classes: [adidas, apple, bmw, citroen, cocacola, dhl, fedex, ferrari, ford, google, heineken, hp, intel, mcdonalds,
      mini, nbc, nike, pepsi, porsche, puma, redbull, sprite, starbucks, texaco, unicef, vodafone, yahoo]
    parts:
      source:
        folder: crops
        images: [0, 5, 5, 0, 5, 0, 5, 0, 5, 5, 0, 5, 5, 5, 0, 5, 5, 0, 0, 0, 5, 0, 5, 0, 5, 5, 5]
      target: {folder: scenes, images: 13}
  glyphs:
    credit: Omniglot's Balinese alphabet (Lake et al., 2015)
    fold: 3
    classes: [character01, character02, character03, character04, character05, character06, character07, character08,
      character09, character10, character11, character12, character13, character14, character15, character16, character17,
      character18, character19, character20, character21, character22, character23, character24]
    parts:
      source:
        folder: all
        images: [0, 8, 0, 8, 0, 8, 0, 0, 8, 8, 0, 0, 8, 8, 0, 8, 8, 0, 8, 8, 0, 0, 0, 8]
      target: {folder: all, images: 12}
  pacs:
    credit: PACS (Li et al., 2017)
    fold: 3
    classes: [dog, elephant, giraffe, guitar, horse, house, person]
    parts:
      photo: {folder: photo, images: 20}
      sketch: {folder: sketch, images: 60}
    task: {source: photo, target: sketch, known: 4}
  field:
    credit: PlantVillage (Hughes and Salathé, 2015) and PlantDoc (Singh et al., 2020)
    fold: 3
    classes: [pepper bell bacterial spot, pepper bell healthy, potato late blight, tomato bacterial spot, tomato
        early blight, tomato healthy, tomato late blight, tomato leaf mold, tomato septoria leaf spot, tomato tomato
        mosaic virus, tomato tomato yellowleaf curl virus]
    parts:
      source:
        folder: plantvillage
        images: [15, 0, 0, 15, 15, 15, 15, 15, 0, 0, 15]
      target:
        folder: plantdoc
        images: [13, 19, 22, 17, 17, 11, 25, 15, 30, 30, 17]
  leaves:
    credit: PlantVillage (Hughes and Salathé, 2015)
    fold: 3
    classes: [pepper bell bacterial spot, pepper bell healthy, potato early blight, potato healthy, potato late
        blight, tomato bacterial spot, tomato early blight, tomato healthy, tomato late blight, tomato leaf mold,
      tomato septoria leaf spot, tomato spider mites two spotted spider mite, tomato target spot, tomato tomato
        mosaic virus, tomato tomato yellowleaf curl virus]
    parts:
      source:
        folder: all
        images: [12, 0, 0, 0, 12, 0, 12, 12, 12, 0, 0, 0, 12, 12, 12]
      target: {folder: all, images: 22}
  coins:
    credit: Euro coins from Joakim Beijar's coins-dataset and Pitrified's coin-dataset
    prompt: "a {} coin"
    fold: 0
    classes: [1 cent, 1 euro, 10 cent, 2 cent, 2 euro, 20 cent, 5 cent, 50 cent]
    parts:
      source:
        folder: first
        images: [15, 0, 15, 15, 0, 0, 15, 15]
      target: {folder: second, images: 40}
  cards:
    credit: EdjeElectronics' card detection tutorial, and gpiosenka's Cards Image Dataset
    prompt: "a playing card: the {}"
    fold: 1
    classes: [ace, eight, five, four, jack, joker, king, nine, queen, seven, six, ten, three, two]
    parts:
      source:
        folder: snapshots
        images: [12, 0, 0, 0, 12, 0, 12, 12, 12, 0, 0, 12, 0, 0]
      target: {folder: web, images: 24}
  waste:
    credit: TrashNet (Thung and Yang, 2016), and cardstdani's collection
    prompt: "{} waste"
    fold: 2
    classes: [drink carton, glass, metal, organic, paper and cardboard, plastic, textile, wood]
    parts:
      source:
        folder: trashnet
        images: [0, 20, 20, 0, 20, 20, 0, 0]
      target:
        folder: web
        images: [38, 38, 38, 38, 30, 38, 38, 38]
  mahjong:
    credit: FluffyStuff's riichi-mahjong-tiles, and Esmond Wong's mahjong-dataset
    prompt: "a mahjong tile: {}"
    fold: 3
    classes: [bamboo 1, bamboo 2, bamboo 3, bamboo 4, bamboo 5, bamboo 6, bamboo 7, bamboo 8, bamboo 9, characters
        1, characters 2, characters 3, characters 4, characters 5, characters 6, characters 7, characters 8, characters
        9, dots 1, dots 2, dots 3, dots 4, dots 5, dots 6, dots 7, dots 8, dots 9]
    parts:
      source:
        folder: drawings
        images: [0, 1, 1, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1]
      target:
        folder: photos
        images: [16, 15, 16, 16, 15, 16, 16, 16, 16, 16, 16, 14, 16, 16, 16, 16, 15, 16, 16, 16, 16, 15, 16, 16,
          16, 14, 15]
  silhouettes:
    credit: Silhouettes (Geirhos et al., 2019) and Tiny ImageNet
    prompt: "a picture of a {}"
    fold: 3
    classes: [bear, bird, boat, bottle, camel, car, cat, chair, dog, elephant, hourglass, mushroom, snail, teapot,
      truck]
    parts:
      source:
        folder: shapes
        images: [10, 10, 10, 10, 0, 10, 10, 10, 0, 10, 0, 0, 0, 0, 10]
      target: {folder: photos, images: 24}
  digits:
    credit: MNIST (LeCun et al., 1998) and USPS (Hull, 1994)
    prompt: "the handwritten {}"
    fold: 2
    classes: [digit 0, digit 1, digit 2, digit 3, digit 4, digit 5, digit 6, digit 7, digit 8, digit 9]
    parts:
      source:
        folder: mnist
        images: [10, 0, 10, 10, 10, 0, 10, 0, 0, 10]
      target: {folder: usps, images: 32}
  digits-blended:
    credit: USPS (Hull, 1994) and MNIST-M (Ganin et al., 2016)
    prompt: "the handwritten {}"
    fold: 2
    classes: [digit 0, digit 1, digit 2, digit 3, digit 4, digit 5, digit 6, digit 7, digit 8, digit 9]
    parts:
      source:
        folder: usps
        images: [20, 0, 20, 0, 20, 0, 20, 0, 0, 20]
      target: {folder: mnist-m, images: 32}
  seedlings:
    credit: Plant seedlings (Giselsson et al., 2017)
    prompt: "a seedling of {}"
    fold: 0
    classes: [black-grass, charlock, cleavers, common chickweed, common wheat, fat hen, loose silky-bent, maize,
      scentless mayweed, shepherds purse, small-flowered cranesbill, sugar beet]
    parts:
      source:
        folder: all
        images: [8, 0, 0, 8, 8, 0, 8, 8, 0, 0, 0, 8]
      target:
        folder: all
        images: [16, 28, 18, 48, 12, 36, 52, 12, 39, 13, 38, 27]
  oracle:
    credit: Oracle-MNIST (Wang and Deng, 2024)
    fold: 1
    classes: [character 0, character 1, character 2, character 3, character 4, character 5, character 6, character
        7, character 8, character 9]
    parts:
      source:
        folder: all
        images: [10, 0, 10, 0, 10, 0, 10, 0, 0, 10]
      target: {folder: all, images: 30}
