# Ten real tables of 5,000 to 500,000 rows, in the form of bench/workloads.R.

read_table <- function(package, name, file = name) {
  loaded <- new.env()
  utils::data(list = file, package = package, envir = loaded)
  as.data.frame(loaded[[name]])
}

# The column types that all libraries accept: numbers and unordered factors.
convert_column <- function(column) {
  if (is.character(column)) {
    factor(column)
  } else if (is.ordered(column) || is.object(column) && !is.factor(column)) {
    as.numeric(column)
  } else {
    column
  }
}

# The objective follows from the type of `response`. A random tenth of the rows moves to the end,
# where split_workload() holds it out, and the others keep the table's order.
make_table_workload <- function(data, response, nrounds, drop = NULL, max_depth = 6) {
  data <- data[!is.na(data[[response]]), ]
  row_count <- nrow(data)
  train_rows <- sort(sample.int(row_count, 0.9 * row_count))
  data <- data[c(train_rows, seq_len(row_count)[-train_rows]), ]
  y <- data[[response]]
  objective <- if (!is.factor(y)) {
    list(objective = "reg:squarederror")
  } else if (nlevels(y) == 2) {
    list(objective = "binary:logistic")
  } else {
    list(objective = "multi:softprob", num_class = nlevels(y))
  }
  list(
    x = list2DF(lapply(data[setdiff(names(data), c(response, drop))], convert_column)),
    y = as.numeric(y) - is.factor(y),
    nrounds = nrounds,
    params = c(objective, eta = 0.1, max_depth = max_depth)
  )
}

tables <- list(
  # 400,123 x 3: narrow, sorted by patient.
  lab_tests = function() {
    make_table_workload(read_table("survival", "nafld2", "nafld"), "value", 100)
  },
  # 327,346 x 11: sorted by date, with factors of up to 105 levels.
  delays = function() {
    drop <- c("year", "dep_time", "arr_time", "air_time", "tailnum", "minute", "time_hour")
    make_table_workload(as.data.frame(nycflights13::flights), "arr_delay", 100, drop, 8)
  },
  # 58,000 x 9: seven classes, one of which has 79% of the rows.
  shuttle = function() make_table_workload(read_table("mlbench", "Shuttle"), "Class", 100),
  # 26,114 x 11: sorted by airport and time, with missing values.
  weather = function() {
    drop <- c("year", "dewp", "time_hour")
    make_table_workload(as.data.frame(nycflights13::weather), "temp", 300, drop)
  },
  # 20,000 x 16: 26 classes, and 16 values in each column.
  letters = function() {
    make_table_workload(read_table("mlbench", "LetterRecognition"), "lettr", 100)
  },
  # 15,402 x 27: sorted by date, with factors of up to 174 levels and counts that are mostly 0.
  hotels = function() {
    make_table_workload(read_table("modeldata", "hotel_rates"), "avg_price_per_room", 300)
  },
  # 9,857 x 22: factors, counts and skewed amounts; 5% of the rows are in one of two classes.
  lending = function() make_table_workload(read_table("modeldata", "lending_club"), "Class", 100),
  # 8,993 x 13: nine classes, and survey answers of at most ten values, some of them missing.
  income = function() make_table_workload(read_table("kernlab", "income"), "INCOME", 100),
  # 8,190 x 1,502: wide, and most columns are mostly 0.
  grants = function() {
    make_table_workload(read_table("modeldata", "grants_other", "grants"), "class", 100)
  },
  # 5,698 x 49: continuous and correlated columns, sorted by date.
  ridership = function() make_table_workload(read_table("modeldata", "Chicago"), "ridership", 300)
)
