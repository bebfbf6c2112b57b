package report

import (
	"errors"
	"io"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// HTML writes a report as one self-contained page.
func HTML(io.Writer, *analyzer.Report) error { return errors.ErrUnsupported }
