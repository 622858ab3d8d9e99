"""The ways in which a model's networks combine to outline lesions. `dispatch` chooses by the manifest."""
