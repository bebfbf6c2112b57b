// Package limit holds every limit on input. Past one, reading stops with an
// error that names it. Together they keep an analysis within 4 GB.
package limit

// The size of one piece of input.
const (
	// Record bounds a protobuf record, or a reply from Jaeger.
	Record = 256 << 20
	// Line bounds a line of text, a JSON string, a saved report, or a decompressed record.
	Line = 64 << 20
	// Nesting bounds the JSON containers inside one another. It is the parser's own limit.
	Nesting = 10_000
	// Arguments bounds one Redis command.
	Arguments = 1 << 20
	// ReportItems bounds the items in all the lists of a saved report.
	ReportItems = 1_000_000
)

// What compression may make of an input.
const (
	// Layers bounds how often an input is compressed.
	Layers = 4
	// Window bounds the memory of the outermost layer, if it is zstd. The zstd
	// program has the same default.
	Window = 128 << 20
	// InnerWindow bounds that of the other layers.
	InnerWindow = 8 << 20
	// FreeBytes is how far any input may expand.
	FreeBytes = 256 << 20
	// BytesPerByte is how far an input may expand past FreeBytes, for each of its own bytes.
	BytesPerByte = 900
	// FreeSteps is how many lines and records any input may hold.
	FreeSteps = 1_000_000
	// StepsPerByte is how many it may hold past FreeSteps, for each of its own
	// bytes. Short lines cost much time and memory for their size. Real
	// evidence has times and ids, which keep it from compressing that well.
	StepsPerByte = 4
)

// The whole of an analysis.
const (
	// Memory bounds the evidence. It holds ten million store calls with their
	// requests. Go's runtime and threads take over 1.5 GB of address space beside it.
	Memory = 1950 << 20
	// Heap is where the garbage collector starts to work harder.
	Heap = Memory
	// IndexBytes is counted for each record, to leave room for the analyzer.
	IndexBytes = 32
	// SuspectBytes is counted too for each request that failed or has a header's
	// calls, since the analyzer may keep a finding on every one.
	SuspectBytes = 512
	// NameBytes is counted for each method and tool, since a report has statistics for every one.
	NameBytes = 16 << 10
	// Damage is how many damaged places end the reading of one input.
	Damage = 20
	// Workers bounds the goroutines that decode, since each has buffers of its own.
	Workers = 8
)
