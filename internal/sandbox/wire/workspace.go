package wire

import "time"

// The operations for work that goes on for a long time.
const (
	OpStart     Op = "start"     // Exec → Processes
	OpProcesses Op = "processes" // → Processes
	OpOutput    Op = "output"    // Process, Offset, Flag: wait → output, Offset, Flag: done
	OpInput     Op = "input"     // Process, input, Flag: close
	OpSignal    Op = "signal"    // Process, Signal
	OpWait      Op = "wait"      // Process → Processes
	OpResize    Op = "resize"    // Terminal
	OpForward   Op = "forward"   // Port, input → output

	// OpTunnel waits for a connection to one of Setup.Listen, and carries it. On
	// stderr come the port in two bytes, and then one byte when the job's side has ended.
	OpTunnel Op = "tunnel" // input → output

	OpSaveLayers Op = "layers"  // Save → at most MaxPasses layers as output, Saved
	OpRestore    Op = "restore" // Save.ID, a whole layer as input
	OpBusy       Op = "busy"    // → Flag: a process is running, other than an idle interpreter
	OpWorked     Op = "worked"  // → Flag: processes have computed or printed since the last such call
	OpSkipIDs    Op = "skipids" // Process: later background processes get higher ids
	OpPersist    Op = "persist" // Persist
	OpMeasure    Op = "measure" // → Report
)

// LayersSince is the first [Version] with [OpSaveLayers]. Earlier guests have these instead.
const (
	LayersSince = 4

	OpSaveTar     Op = "save"        // → a tar as output
	OpFingerprint Op = "fingerprint" // → Fingerprint, which changes with the files' change times
)

// MaxPasses is how often a guest looks at the files for one save.
const MaxPasses = 6

// Save asks for what has changed after the save Since, and names the result ID. If
// nothing has, no layer is sent and the files keep the id Since.
type Save struct {
	Since, ID string
	Limit     int64 // on [Saved.Size], if it is positive
}

// Saved describes the layers that were sent.
type Saved struct {
	// Whole means that they build on nothing, because the guest does not know [Save.Since].
	Whole bool
	// Size is that of all the files, as a layer counts it.
	Size int64
}

// Terminal names a command's terminal, and gives its size.
type Terminal struct {
	ID         uint64
	Rows, Cols uint16
}

// ShellState is how a shell's directory and environment differ from the container's.
type ShellState struct {
	Dir   string
	Env   map[string]string
	Unset []string
}

// Process describes a background process.
type Process struct {
	ID          int
	Args        []string
	Started     int64 // Unix nanoseconds
	OutputBytes int64
	Exit        *Exit `cbor:",omitempty"` // nil while it runs
	// Expired is ExpiredIdle or ExpiredLifetime if the guest ended it with no host.
	Expired string `cbor:",omitempty"`
}

// The limits of a [Persist], as a user is told of them.
const (
	ExpiredIdle     = "idle"
	ExpiredLifetime = "lifetime"
)

// Persist tells PID 1 not to exit when its host is gone. With no host, it kills
// every process once none has worked for Idle, or Life from now. Negative is never.
type Persist struct {
	Idle, Life time.Duration
}
