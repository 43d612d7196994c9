package console

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Output is where and how a Consumer prints.
type Output struct {
	io.Writer
	JSON   bool                // one document, which ends when the consumer does
	Escape func(string) string // for a terminal; else nil
}

// printer writes through a buffer, which keeps its first error for flush.
type printer struct {
	out            *bufio.Writer
	text           func(*kgo.Record) (string, error)
	between, close string
	count          int64
}

func (c *Consumer) newPrinter(output Output) *printer {
	safe := output.Escape
	if safe == nil {
		safe = func(text string) string { return text }
	}
	p := &printer{out: bufio.NewWriterSize(output, 64<<10), text: func(record *kgo.Record) (string, error) { return c.line(record, safe) }}
	if output.JSON {
		p.write(`{"records":[`)
		p.between, p.close = ",", "\n]}\n"
		p.text = func(record *kgo.Record) (string, error) {
			message, err := c.format.message(record)
			if err != nil {
				return "", err
			}
			text, err := json.Marshal(message)
			return "\n" + safe(string(text)), err
		}
	}
	return p
}

func (p *printer) write(text string) { _, _ = p.out.WriteString(text) }

// print fails only if the record cannot be shown.
func (p *printer) print(record *kgo.Record) error {
	text, err := p.text(record)
	if err != nil {
		return err
	}
	if p.count++; p.count > 1 {
		p.write(p.between)
	}
	p.write(text)
	return nil
}

func (p *printer) flush() error { return p.out.Flush() }

func (p *printer) finish() error {
	p.write(p.close)
	return p.flush()
}
