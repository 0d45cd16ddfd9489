package subprocess

import "sync"

// A Tail keeps the end of what a program printed. Several streams may write to it.
type Tail struct {
	// Limit is how many bytes are kept.
	Limit int

	mu   sync.Mutex // guards text
	text []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data[max(0, len(data)-t.Limit):]...)
	t.text = t.text[max(0, len(t.text)-t.Limit):]
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
