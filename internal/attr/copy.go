package attr

// CopyView is the View of a span that collect has copied as evidence.
const CopyView = "copy"
