package wire

import "time"

// The operations on interpreters, which keep Python's variables between calls.
const (
	// OpCell takes the streams, the caps and the timeout from Exec. If the interpreter
	// must be started, it runs Exec.Args with Cell.Program as its stdin.
	OpCell           Op = "cell"           // Cell, Exec → output, the interpreter's messages as control frames, Exit, CellEnd
	OpInterpreters   Op = "interpreters"   // → Interpreters
	OpEndInterpreter Op = "endinterpreter" // Cell.Interpreter
	OpInterruptCell  Op = "interruptcell"  // Cell.Interpreter
)

// InterpreterPattern matches the names of interpreters, and InterpreterWant says so.
const (
	InterpreterPattern = `^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`
	InterpreterWant    = "up to 64 letters, digits and _.-, that start with no dot or hyphen"
)

// MaxCode bounds [Cell.Code].
const MaxCode = 1 << 20

// Cell is code for an interpreter.
type Cell struct {
	Interpreter   string
	Code, Program []byte
}

// CellEnd says what became of a cell's interpreter.
type CellEnd struct {
	// Started means that it was started for this cell, and Replaced that an earlier
	// one of its name had ended unseen.
	Started, Replaced bool
	// Ended means that it did not outlast the cell. [Exit] then says how it ended.
	Ended bool
}

// InterruptGrace is the time that an interrupted cell has to end, before its interpreter is killed.
const InterruptGrace = 5 * time.Second

// Interpreter describes one that runs.
type Interpreter struct {
	Name    string
	Started int64 // Unix nanoseconds
	Cells   int
	Busy    bool
}
