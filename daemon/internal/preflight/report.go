package preflight

import (
	"fmt"
	"slices"
	"strings"
)

// Report is what a takeover would meet.
type Report struct {
	// Findings has the blockers first.
	Findings []Finding
	// Notes are worth knowing, and no reason to wait.
	Notes []string
}

// Finding is one reason not to stop Kafka yet.
type Finding struct {
	Code string
	// Blocker means that Klamm would not start or not serve, or that this could not be ruled out.
	// Otherwise it would run, and behave differently from Kafka.
	Blocker bool
	Message string
	Remedy  string
}

func (r *Report) blocker(code, message, remedy string) {
	firstChange := slices.IndexFunc(r.Findings, func(f Finding) bool { return !f.Blocker })
	if firstChange < 0 {
		firstChange = len(r.Findings)
	}
	r.Findings = slices.Insert(r.Findings, firstChange, Finding{code, true, message, remedy})
}

func (r *Report) change(code, message, remedy string) {
	r.Findings = append(r.Findings, Finding{code, false, message, remedy})
}

// unchecked keeps what could not be seen from passing for sound.
func (r *Report) unchecked(what string, cause error, remedy string) {
	r.blocker("unchecked", fmt.Sprintf("%s could not be checked: %v", what, cause), remedy)
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// some lists the first few items, so that one cause on a large cluster stays one readable line.
func some[T any](items []T) string {
	const namedMax = 5
	names := make([]string, min(len(items), namedMax))
	for i := range names {
		names[i] = fmt.Sprint(items[i])
	}
	if len(items) > namedMax {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-namedMax)
	}
	return strings.Join(names, ", ")
}

// lines parts an error that lists one fault a line.
func lines(err error) []string {
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}
