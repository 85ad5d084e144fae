// Short names for the types that `make check` generates from the server's routes.

type Paths = import("../../../build/calls.js").paths;
type Schema = import("../../../build/calls.js").components["schemas"];

type Call = keyof Paths extends `/${infer Name}` ? Name : never;
type Route<Name extends Call> = Paths[`/${Name}`]["post"];
type Json<Message> = Message extends { content: { "application/json": infer Body } } ? Body : never;
type Reply<Name extends Call> = Json<Route<Name>["responses"][200]>;
/** An address may name no run. The server then says that there is none. */
type Arguments<Name extends Call> = {
  [Key in keyof Sent<Name>]: Key extends "run" ? string | null : Sent<Name>[Key];
};
type Sent<Name extends Call> = Json<Route<Name>["requestBody"]>;
/** The calls that change a run. The page adds `run` and `batches` itself. */
type Edit = { [Name in Call]: Reply<Name> extends Schema["Saved"] ? Name : never }[Call];
type EditArguments<Name extends Edit> = Omit<Arguments<Name>, "run"> & { run?: string | null; images?: Images };

type Site = Schema["Hello"];
type ListedRun = Schema["ListedRun"];
type Progress = Schema["RunProgress"];
type Run = Schema["RunSummary"];
type FirstLook = Schema["FirstGroups"];
type Card = Schema["ReviewCard"];
type Interval = Schema["Interval"];
type Question = Schema["Asked"];
type Asking = Schema["Asking"];
type Overview = Schema["Overview"];
type Gallery = Schema["SearchedGallery"];
type Item = Schema["Tile"];
type Subgroup = Schema["Subgroup"];
type Inspected = Schema["Inspected"];
type Tried = Schema["Tried"];
type Notes = Schema["Notes"];
type Score = Schema["Score"];
type Batch = Schema["ListedBatch"];
type Move = Schema["Move"];
type Log = Schema["History"];
type Finding = Schema["Fault"];
type Findings = Schema["Faults"];
type CountsRow = Schema["CountsRow"];
type Counts = Schema["CountsTable"];
type Measured = Schema["MeasuredQuality"];
type ColumnValues = Schema["ColumnValues"];
type Part = Schema["Place"];
type Preview = Schema["Preview"];
type NameList = Schema["ListedNames"];
type Settings = Schema["Settings-Output"];
type Level = Sent<"counts">["level"];
type Curves = Progress["losses"];
