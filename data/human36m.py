"""The shape of Human3.6M, which the built-in data shares."""

SUBJECTS = ("S1", "S5", "S6", "S7", "S8", "S9", "S11")
TEST_SUBJECTS = ("S9", "S11")
TAKES = (1, 2)
CAMERAS = ("54138969", "55011271", "58860488", "60457274")
FRONTAL_CAMERA = CAMERAS[3]

# In the order of the paper's tables, which is not the order of the dataset's action numbers.
ACTIVITIES = (
    *("Directions", "Discussion", "Eating", "Greeting", "Phoning", "Photo", "Posing", "Purchases"),
    *("Sitting", "SittingDown", "Smoking", "Waiting", "WalkDog", "Walking", "WalkTogether"),
)

TRAINING_FRAME_STEP = 5
