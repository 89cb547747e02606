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

	OpSave        Op = "save"        // → a tar as output
	OpRestore     Op = "restore"     // a tar as input
	OpFingerprint Op = "fingerprint" // → Fingerprint
	OpBusy        Op = "busy"        // → Flag: a process is running
	OpWorked      Op = "worked"      // → Flag: processes have computed or printed since the last such call
	OpSkipIDs     Op = "skipids"     // Process: later background processes get higher ids
	OpPersist     Op = "persist"     // Persist
	OpMeasure     Op = "measure"     // → Report
)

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
