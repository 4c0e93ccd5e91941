# The Ergast Formula 1 tables, as RelBench uses them. One of the f1-driver-*.yaml files adds the target.
format: {missing: ['\N']}
nodes:
  driver:
    table: drivers.csv
    id: driverId
    time: none
    dates: [dob]
    categorical: [nationality]
  constructor:
    table: constructors.csv
    id: constructorId
    time: none
    categorical: [name, nationality]
  circuit:
    table: circuits.csv
    id: circuitId
    time: none
    numeric: [lat, lng, alt]
    categorical: [country]
  race:
    table: races.csv
    id: raceId
    time: {column: date, time_of_day: time}
    numeric: [year, round]
    categorical: [name]
    links:
      at: {column: circuitId, type: circuit}
  result:
    table: results.csv
    id: resultId
    time: {of: in}
    numeric: [number, grid, position, positionOrder, points, laps, milliseconds, fastestLap, rank]
    categorical: [statusId]
    links:
      in: {column: raceId, type: race}
      of: {column: driverId, type: driver}
      for: {column: constructorId, type: constructor}
  qualifying:
    table: qualifying.csv
    id: qualifyId
    time: {of: in, shift: -1}
    numeric: [number, position]
    links:
      in: {column: raceId, type: race}
      of: {column: driverId, type: driver}
      for: {column: constructorId, type: constructor}
  driver_standing:
    table: driver_standings.csv
    id: driverStandingsId
    time: {of: after}
    numeric: [points, position, wins]
    links:
      after: {column: raceId, type: race}
      of: {column: driverId, type: driver}
  constructor_result:
    table: constructor_results.csv
    id: constructorResultsId
    time: {of: in}
    numeric: [points]
    links:
      in: {column: raceId, type: race}
      of: {column: constructorId, type: constructor}
  constructor_standing:
    table: constructor_standings.csv
    id: constructorStandingsId
    time: {of: after}
    numeric: [points, position, wins]
    links:
      after: {column: raceId, type: race}
      of: {column: constructorId, type: constructor}
split: {by: time, valid_from: 2005-01-01, test_from: 2010-01-01, until: 2010-01-01}
