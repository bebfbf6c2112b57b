package attr

// Attributes of sampling by key. Share is on both kinds of span, and the others on a request's.
const (
	Share         = "mcpdiag.sample.share"
	OutsideSample = "mcpdiag.sample.outside"
	OpsLeftOut    = "mcpdiag.sample.ops_left_out"
)
