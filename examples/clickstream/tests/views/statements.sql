RUN SCRIPT '../../app.sql';
