"""The errors that are shown to users without a traceback."""

OUT_OF_MEMORY = "The computer ran out of memory. Close other programs or volumes, and try again."


class InputError(Exception):
    """An error that the user can put right. The message is one line that names the cause and the remedy.

    Example:
        >>> try:
        ...     scan = read_ct("ct.nii.gz")
        ... except InputError as error:
        ...     print(error)
    """


class HeldBack(InputError):
    """A prompt is probably a slip, so nothing was changed. The message says why. Give it again with `confirmed=True`.

    Example:
        >>> try:
        ...     refinement.click((-60, 6, -9))
        ... except HeldBack as reason:
        ...     print(reason)
    """


class SettingNeeded(InputError):
    """The user must give a setting, such as "series". Only the caller knows how: by a flag, a column or a button.

    "{how}" in `text` marks the place for that, and is left out of the plain message.
    """

    def __init__(self, text: str, setting: str) -> None:
        super().__init__(text, setting)
        self.text, self.setting = text, setting

    def __str__(self) -> str:
        return self.text.replace("{how}", "")

    def worded(self, how: str) -> str:
        """The message with a phrase such as "in a 'series' column" in the place of "{how}"."""
        return self.text.replace("{how}", f" {how}")
