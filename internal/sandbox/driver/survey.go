package driver

import "context"

// Surveyor is a [Driver] whose containers are also confined from outside, in
// ways that the guest cannot read from the kernel.
type Surveyor interface {
	// Survey establishes what it can of the plan's network and limits. To
	// find a limit it may run into it, so no command may have started.
	Survey(ctx context.Context, id string, plan *Plan) (Survey, error)
}

// Survey is what a [Surveyor] has established.
type Survey struct {
	// NoNetwork means that the container's interfaces lead nowhere.
	NoNetwork bool
	// Pids is how many processes commands can have, or 0 if no limit was found.
	Pids int
	// CPUs, if not 0, is the limit that the engine has set, and Swap means that it has set none on swap.
	CPUs float64
	Swap bool
	// Remedies replace those of the gaps with these names.
	Remedies map[string]string
}
