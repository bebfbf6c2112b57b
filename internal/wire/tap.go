package wire

// EachMessage calls found with the envelope of each message in a JSON body.
func EachMessage(body []byte, found func(*Message)) {
	new(scanner).scan(body, found)
}

// StreamTap finds the messages in an event stream, without holding them.
type StreamTap struct {
	// Found is called with the envelope of each message.
	Found func(*Message)

	events  events
	scanner scanner
}

// Write never fails.
func (t *StreamTap) Write(p []byte) (int, error) {
	t.scanner.shallow = true // the rest of a result says nothing about its envelope
	t.events.scan(p, func(data []byte) { t.scanner.scan(data, t.Found) }, t.scanner.reset)
	return len(p), nil
}
